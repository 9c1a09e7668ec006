-- An agent's queue finds its answered questions by this, and so reads none of the unanswered.
CREATE INDEX events_answers ON events (session_id) WHERE state = 'open' AND starts_with(id, 'newt/answer/');
