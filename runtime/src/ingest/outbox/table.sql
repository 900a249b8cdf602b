CREATE TABLE {table} (
    -- Insert these. The session becomes the record's key, and each header's value is a string.
    topic      text NOT NULL,
    session    text NOT NULL CHECK (octet_length(session) BETWEEN 1 AND {session_bytes}),
    value      text NOT NULL,
    headers    jsonb NOT NULL DEFAULT '{}',
    -- Leave these to their defaults and to wasmill.
    id         bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    uid        uuid NOT NULL DEFAULT gen_random_uuid(),
    created_at timestamptz NOT NULL DEFAULT now(),
    sent_at    timestamptz,
    error      text
);
CREATE INDEX ON {table} (id) WHERE sent_at IS NULL;
CREATE INDEX ON {table} (sent_at) WHERE sent_at IS NOT NULL;
CREATE INDEX ON {table} USING hash (session) WHERE error IS NOT NULL;
