"""The stand-in's webhook deliveries."""

import hmac
import json
from contextlib import closing
from http.client import HTTPConnection
from uuid import uuid4

from nexus.sim.bodies import Bodies
from nexus.sim.world import Post


def comment_payload(bodies: Bodies, comment: Post) -> bytes:
    assert comment.author
    assert comment.repo.installation
    return json.dumps(
        {
            "action": "created",
            "issue": bodies.issue(comment.thread),
            "comment": bodies.comment(comment),
            "repository": bodies.repo(comment.repo),
            "sender": bodies.user(comment.author),
            "installation": {"id": comment.repo.installation.id},
        }
    ).encode()


def headers_for(body: bytes, secret: str, event: str = "issue_comment") -> dict[str, str]:
    return {
        "Content-Type": "application/json",
        "X-GitHub-Delivery": str(uuid4()),
        "X-GitHub-Event": event,
        "X-Hub-Signature-256": f"sha256={hmac.new(secret.encode(), body, 'sha256').hexdigest()}",
    }


def deliver(port: int, body: bytes, headers: dict[str, str], method: str = "POST") -> tuple[int, str]:
    with closing(HTTPConnection("127.0.0.1", port, timeout=10)) as connection:
        connection.request(method, "/", body, headers)
        response = connection.getresponse()
        return response.status, response.read().decode()
