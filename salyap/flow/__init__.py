"""The solution s(t, θ) of (10) and its sensitivities, by diffrax."""
