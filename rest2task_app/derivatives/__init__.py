"""All that writes the output folder, and the record of what each result was made from."""
