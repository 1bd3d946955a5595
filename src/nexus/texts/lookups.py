"""What an agent is told of the threads, checks and attachments that it reads."""
