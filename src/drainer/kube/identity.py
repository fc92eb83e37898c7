"""The caller's user name, as `kubectl auth whoami` gives it."""

from drainer.kube.transport import ApiError, Request, Transport
from drainer.text import plain

_REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"


def who_am_i(transport: Transport) -> str:
    try:
        review = transport.call(Request("POST", _REVIEWS, body={}))
    except ApiError as error:
        if error.status not in (403, 404):  # the review may be forbidden, or turned off
            raise
        return "an unknown user"
    return plain(review["status"]["userInfo"]["username"])
