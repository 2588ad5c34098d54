"""Random faults against a real cluster, and a checker that counts broken promises."""
