"""The collections that are listed and watched."""

from drainer.kube import objects
from drainer.kube.mirror import Listing
from drainer.kube.transport import MANAGER, Json
from drainer.model.objects import Attachment, Node, Pod

NODES = "/api/v1/nodes"
EVENTS = "/api/v1/namespaces/default/events"  # where kubectl looks for a node's

# One watch for the cluster, however many namespaces the node's pods come from.
BUDGETS = Listing("/apis/policy/v1/poddisruptionbudgets", {}, objects.read_budget)
OUR_EVENTS = Listing(EVENTS, {"fieldSelector": f"source={MANAGER}"}, objects.read_event)


def node_named(name: str) -> Listing[Node]:
    return Listing(NODES, {"fieldSelector": f"metadata.name={name}"}, objects.read_node)


def pods_on(node_name: str | None) -> Listing[Pod]:
    query = {"fieldSelector": f"spec.nodeName={node_name}"} if node_name else {}
    return Listing("/api/v1/pods", query, objects.read_pod)


def attachments_to(node_name: str) -> Listing[Attachment]:
    def read(raw: Json) -> Attachment | None:  # there is no field selector for the node
        return objects.read_attachment(raw) if raw["spec"]["nodeName"] == node_name else None

    return Listing("/apis/storage.k8s.io/v1/volumeattachments", {}, read)
