"""Shows a result: a job's page turns it into a document, and a format's renderer writes that."""
