"""Every setting, declared once: flags, variables and config keys are derived from these structs."""
