"""Waiting for volumes to detach: a machine that goes first keeps them for minutes."""

from collections.abc import Iterable, Sequence
from functools import cache

from drainer.errors import Unavailable
from drainer.model.decisions import Hold, Reason
from drainer.model.objects import Attachment, Pod
from drainer.ports import Cluster, NodeWatch

WAIT_SECONDS = 120
_RETRY_SECONDS = 5


def awaited(attachments: Iterable[Attachment], kept_volumes: set[str]) -> list[Hold]:
    return [
        Hold(Reason.VOLUME, f"volume {each.volume or each.name} is still attached")
        for each in sorted(attachments, key=lambda attachment: attachment.name)
        if each.volume not in kept_volumes
    ]


class Volumes:
    def __init__(self, cluster: Cluster) -> None:
        self._pvc = cache(cluster.pvc)
        self._failure: list[Hold] = []
        self._retry_at = 0.0

    def holds(self, watch: NodeWatch, staying: Sequence[Pod], now: float) -> list[Hold]:
        if now < self._retry_at:
            return self._failure
        try:
            attachments = watch.attachments()
            return awaited(attachments, self._kept_by(staying)) if attachments else []
        except Unavailable as error:
            self._failure = [Hold(Reason.VOLUME, f"cannot tell if volumes are attached: {error}")]
            self._retry_at = now + _RETRY_SECONDS
            return self._failure

    def _kept_by(self, staying: Sequence[Pod]) -> set[str]:
        # A finished pod stays too, but its volumes are detached all the same.
        keys = {(pod.namespace, name) for pod in staying if not pod.finished for name in pod.pvcs}
        return {pvc.volume for key in keys if (pvc := self._pvc(*key))}
