"""What is new, gone and changed between two feeds."""
