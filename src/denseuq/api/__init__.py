"""What `import denseuq` offers."""
