"""Examples of old domains, synthesized from their frozen networks."""
