"""A result and its life: the value `Clusters`, its tables, its history, and its folder."""
