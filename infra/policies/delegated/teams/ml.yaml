# yaml-language-server: $schema=../../../policy.schema.json
#
# This needs no `match`: the grant in guard.yaml limits it to the team's node groups.

tags:
  Project: "{label:project|research}"
  ml:accelerator: "{label:accelerator|none}"
