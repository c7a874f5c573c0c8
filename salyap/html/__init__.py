"""Results as HTML, for notebooks and for a page of their own. All text is escaped."""
