# One policy for every account, with what differs between them in a table.
# Push accounts.csv first. In a spreadsheet, format its first column as text, or the ids are damaged.
match: {kind: [managed, karpenter]}

tags:
  Environment: {table: accounts.csv, where: {Account: "{account}"}}
  BusinessUnit: {table: accounts.csv, where: {Account: "{account}"}, column: Business unit}
