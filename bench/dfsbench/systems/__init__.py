"""The systems under test, each as a cluster that lives for one `with` block."""
