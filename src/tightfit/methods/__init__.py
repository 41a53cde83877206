"""From a posterior to a ball: methods propose a centre, and one pipeline certifies the radius."""
