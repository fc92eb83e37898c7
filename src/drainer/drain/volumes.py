"""Waiting for volumes to detach: a machine that goes first keeps them for minutes."""

from collections.abc import Iterable, Sequence

from drainer.drain.ports import Cluster, Feed
from drainer.errors import Unavailable
from drainer.model.objects import Attachment, Claim, Pod
from drainer.model.verdicts import Hold, Reason

WAIT_SECONDS = 120
_RETRY_SECONDS = 5


def awaited(attachments: Iterable[Attachment], kept_volumes: set[str]) -> list[Hold]:
    return [
        Hold(Reason.VOLUME, f"volume {each.volume or each.name} is still attached")
        for each in sorted(attachments, key=lambda attachment: attachment.name)
        if each.volume not in kept_volumes
    ]


class Claims:
    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._known: dict[tuple[str, str], Claim | None] = {}
        self._retry_at = 0.0

    def get(self, namespace: str, name: str) -> Claim | None:
        if (namespace, name) not in self._known:
            self._known[namespace, name] = self._cluster.claim(namespace, name)
        return self._known[namespace, name]

    def bind_to_one_node(self, namespace: str, names: Sequence[str], now: float) -> bool:
        """False too while they cannot be read."""
        try:
            claims = (self.get(namespace, name) for name in names if now >= self._retry_at)
            return any(claim and claim.single_node for claim in claims)
        except Unavailable:
            self._retry_at = now + _RETRY_SECONDS
            return False


class Volumes:
    def __init__(self, cluster: Cluster) -> None:
        self._claims = Claims(cluster)
        self._failure: list[Hold] = []
        self._retry_at = 0.0

    def holds(self, feed: Feed, staying: Sequence[Pod], now: float) -> list[Hold]:
        if now < self._retry_at:
            return self._failure
        try:
            attachments = feed.attachments()
            return awaited(attachments, self._kept_by(staying)) if attachments else []
        except Unavailable as error:
            self._failure = [Hold(Reason.VOLUME, f"cannot tell if volumes are attached: {error}")]
            self._retry_at = now + _RETRY_SECONDS
            return self._failure

    def _kept_by(self, staying: Sequence[Pod]) -> set[str]:
        # A finished pod stays too, but its volumes are detached all the same.
        keys = {(pod.namespace, name) for pod in staying if not pod.finished for name in pod.claims}
        return {claim.volume for key in keys if (claim := self._claims.get(*key))}
