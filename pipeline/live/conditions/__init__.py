"""The trouble that an agent meets live. Each condition wraps a task, and notes what it sees."""
