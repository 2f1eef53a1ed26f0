"""The project's `template.yaml`, so that the rig cannot drift from it. Every scalar is a string."""

from pathlib import Path

import yaml

TEMPLATE = yaml.load((Path(__file__).resolve().parents[3] / "template.yaml").read_text(), yaml.BaseLoader)
MAX_RECEIVES = int(TEMPLATE["Resources"]["Queue"]["Properties"]["RedrivePolicy"]["maxReceiveCount"])
