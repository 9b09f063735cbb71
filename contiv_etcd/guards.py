"""Guards that refuse a deployment which changes a fixed setting of Contiv's etcd."""

from contiv_etcd.settings import ContivSettings
from etcd_agent.common.guards import Guard, fixed

# The admission policy, the nodes and all members' pods must agree on these settings, and a deployment cannot
# change them everywhere at once.
FIXED = ("kubernetes_name", "uid", "gid", "client_port", "peer_port", "data_dir", "conf_dir")
HARM = "A running store cannot change it: midway, no member could start or reach the others."


def contiv_guards(settings: ContivSettings) -> list[Guard]:
    return [guard for key in FIXED for guard in fixed(f"contiv.{key}", getattr(settings, key), harm=HARM)]
