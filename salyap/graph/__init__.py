"""Functions as flat graphs: reading them from jaxprs, running them, and asking about them."""
