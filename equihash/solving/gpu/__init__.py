"""The GPU solver: table geometry, the pipeline, and the runtimes that it runs on."""
