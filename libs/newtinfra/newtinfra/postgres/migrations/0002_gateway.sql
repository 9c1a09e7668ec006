-- Session tokens are signed with this and the agent's token. With the agent's token alone, whoever
-- holds a session token could try guesses at it offline.
CREATE TABLE token_secret AS SELECT uuid_send(gen_random_uuid()) || uuid_send(gen_random_uuid()) AS secret;
