"""What each command does, once `orchestrator.cli` has read its flags."""
