# The variables that only this module has. Those that it shares with template.yaml are in settings.tf.

variable "name" {
  description = "Names all that the module makes, and marks its hooks. One for each cluster in a region."
  type        = string
  default     = "node-drainer"
  nullable    = false

  validation {
    condition     = can(regex("^[A-Za-z][-A-Za-z0-9]{0,35}$", var.name))
    error_message = "name takes up to 36 letters, digits and hyphens, starting with a letter."
  }
}

variable "bundle" {
  description = "The zip that `make bundle` gives. Unset, it is taken from dist/ beside this module."
  type        = string
  default     = null
}

variable "tags" {
  description = "Put on all that the module makes."
  type        = map(string)
  default     = {}
  nullable    = false
}
