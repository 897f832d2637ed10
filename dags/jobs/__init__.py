"""The values that describe a job, each made once from the last: from its settings to its plan."""
