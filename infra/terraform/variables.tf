variable "package" {
  description = "The path of the function's zip, from `make package` or a release."
  type        = string
}

variable "bucket" {
  description = "An S3 bucket in the stack's region, to which the zip is uploaded."
  type        = string
}

variable "architecture" {
  description = "The processor that the zip was built for: x86_64 or arm64."
  type        = string
  default     = "x86_64"

  validation {
    condition     = contains(["x86_64", "arm64"], var.architecture)
    error_message = "The architecture must be x86_64 or arm64."
  }
}

variable "parameters" {
  description = "Parameters of template.yaml other than Architecture, such as { ReportOnly = true, EnableStorage = true }."
  type        = map(string)
  default     = {}
}

variable "policy" {
  description = "The policy's text, to keep as the parameter `policy` under the policy path. Null leaves the policy to you."
  type        = string
  default     = null
}

variable "tables" {
  description = "CSV tables to keep under the policy path, by name, such as { \"teams.csv\" = file(\"teams.csv\") }."
  type        = map(string)
  default     = {}
  nullable    = false

  validation {
    condition     = alltrue([for name in keys(var.tables) : endswith(name, ".csv")])
    error_message = "A table's name must end in .csv, as in \"teams.csv\"."
  }

  validation {
    condition     = alltrue([for name in keys(var.tables) : can(regex("^[\\w.-]+(/[\\w.-]+)*$", name))])
    error_message = "A table's name may have only a-z, A-Z, 0-9, \"_\", \".\" and \"-\", with \"/\" between folders. Leave the policy path out."
  }

  # A spreadsheet saves an empty sheet as a byte order mark and a line end.
  validation {
    condition     = alltrue([for text in values(var.tables) : can(regex("[^\\s\\x{FEFF}]", text))])
    error_message = "A table is empty. Give it at least its header row, or leave it out."
  }

  # length() counts characters, and CRLF as one. SSM counts bytes, and 8,192 of them are 10,923 digits of Base64.
  validation {
    condition     = alltrue([for text in values(var.tables) : try(length(trimsuffix(base64encode(text), "=")), 0) <= 10923])
    error_message = "A table is over 8,192 bytes, the most that SSM stores. Delete the columns that no rule uses, or split it."
  }

  validation {
    condition     = alltrue([for text in values(var.tables) : !can(regex("(?s)\\{\\{.*\\}\\}", text))])
    error_message = "A table holds {{ and }}, which SSM refuses. Put a space between the braces."
  }
}

variable "stack_name" {
  description = "The name of the CloudFormation stack."
  type        = string
  default     = "nodetag"
}

variable "tags" {
  description = "Tags for the stack and its resources. They are not what nodetag puts on nodes."
  type        = map(string)
  default     = {}
}
