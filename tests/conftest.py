import jax
import pytest

jax.config.update("jax_enable_x64", True)

COMPILED = "/jax/core/compile/backend_compile_duration"


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and jax.default_backend() != "gpu":
        pytest.skip("needs a GPU")


@pytest.fixture(scope="module", autouse=True)
def _fresh_caches():
    """Each compiled program holds memory maps, of which Linux allows a process 65,530."""
    yield
    jax.clear_caches()


@pytest.fixture
def compilations():
    """A list that gains the function's name at each XLA compilation."""
    names = []

    def listener(event, duration, **details):
        if event == COMPILED:
            names.append(details.get("fun_name"))

    jax.monitoring.register_event_duration_secs_listener(listener)
    yield names
    jax.monitoring.unregister_event_duration_listener(listener)
