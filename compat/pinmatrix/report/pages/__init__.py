"""One module for each job. Its `page` turns the job's result into a document."""
