"""The monitor: joins labels to observations, and watches the outcomes."""
