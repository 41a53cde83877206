"""Results as HTML. Every text is escaped by the templates."""
