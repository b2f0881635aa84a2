"""What people read: view models, and their terminal, Markdown and file forms."""
