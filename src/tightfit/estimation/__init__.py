"""From a posterior to limits: a method proposes a centre, and the radius is then certified."""
