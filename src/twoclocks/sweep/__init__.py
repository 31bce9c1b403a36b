"""What writes a sweep's log: the spec, the plan, the rules and the engine."""
