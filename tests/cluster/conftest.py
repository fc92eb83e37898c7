import pytest

from sandbox import ROOT


@pytest.fixture
def first_rbac(scene):
    """The permissions of the first release, as after an update with no `kubectl apply`."""
    scene.kubectl("apply", "--validate=false", "-f", ROOT / "tests/stored/release-1/rbac.yaml")
    yield
    scene.kubectl("apply", "--validate=false", "-f", ROOT / "k8s/rbac.yaml")
