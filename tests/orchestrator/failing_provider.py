"""A provider for Ray's autoscaler that contacts nothing, and fails to make nodes in each way that AWS's does."""

import itertools
import secrets

from ray.autoscaler.node_launch_exception import NodeLaunchException
from ray.autoscaler.node_provider import NodeProvider
from ray.autoscaler.tags import TAG_RAY_NODE_KIND, TAG_RAY_NODE_STATUS, TAG_RAY_USER_NODE_TYPE

HEAD = {TAG_RAY_NODE_KIND: "head", TAG_RAY_USER_NODE_TYPE: "head", TAG_RAY_NODE_STATUS: "up-to-date"}
DENIED = "User: gensweep-head is not authorized to perform: iam:PassRole on resource: gensweep-worker."


class FailingProvider(NodeProvider):
    tries = itertools.count()

    def non_terminated_nodes(self, tag_filters):
        return ["head"] if tag_filters.items() <= HEAD.items() else []

    def node_tags(self, node_id):
        return HEAD

    def internal_ip(self, node_id):
        return "127.0.0.1"

    def create_node(self, node_config, tags, count):
        if next(self.tries) < 3:
            description = f"{DENIED} Encoded authorization failure message: {secrets.token_hex()}"
            raise NodeLaunchException("UnauthorizedOperation", description, None)
        raise ValueError("Unknown parameter in input: InstanceTyp")
