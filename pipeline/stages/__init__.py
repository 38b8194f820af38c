"""The stages' handlers. They know nothing of Faust, so the agents and `fanline replay` run the same code."""
