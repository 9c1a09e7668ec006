"""The provider-client: it asks applications for context, and models for replies."""
