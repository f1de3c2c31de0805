-- One text serves both databases: SQLite drops COLLATE "C", which is its default, and reads the sqlite: comments.
-- Times are milliseconds since 1970. A row's position is that of the commit that last changed it.

-- The counter that every write locks first.
CREATE TABLE tastemaker_state (
    position BIGINT NOT NULL,
    -- A running count of changed rows.
    changes BIGINT NOT NULL,
    scale TEXT
);
INSERT INTO tastemaker_state VALUES (0, 0, NULL);

CREATE TABLE tastemaker_log (
    position BIGINT PRIMARY KEY,
    token BIGINT NOT NULL,
    writer BIGINT NOT NULL,
    committed_at BIGINT NOT NULL,
    -- JSON, or NULL where followers must reload.
    changes TEXT
);
INSERT INTO tastemaker_log VALUES (0, 0, 0, 0, NULL);

-- When some commits happened, beyond the log's reach: every import, and for four weeks at most one other a minute.
CREATE TABLE tastemaker_history (
    position BIGINT PRIMARY KEY,
    committed_at BIGINT NOT NULL,
    imported BIGINT NOT NULL
);

CREATE TABLE tastemaker_users (
    id TEXT COLLATE "C" PRIMARY KEY,
    attributes TEXT NOT NULL,
    position BIGINT NOT NULL
) /*sqlite: WITHOUT ROWID*/;

CREATE TABLE tastemaker_items (
    id TEXT COLLATE "C" PRIMARY KEY,
    attributes TEXT NOT NULL,
    position BIGINT NOT NULL
) /*sqlite: WITHOUT ROWID*/;

CREATE TABLE tastemaker_ratings (
    user_id TEXT COLLATE "C" NOT NULL,
    item_id TEXT COLLATE "C" NOT NULL,
    rating DOUBLE PRECISION NOT NULL,
    rated_at BIGINT,
    position BIGINT NOT NULL,
    PRIMARY KEY (user_id, item_id)
) /*sqlite: WITHOUT ROWID*/;
CREATE INDEX tastemaker_ratings_item ON tastemaker_ratings (item_id);

CREATE TABLE tastemaker_interactions (
    user_id TEXT COLLATE "C" NOT NULL,
    item_id TEXT COLLATE "C" NOT NULL,
    kind TEXT COLLATE "C" NOT NULL,
    happened_at BIGINT,
    position BIGINT NOT NULL,
    PRIMARY KEY (user_id, item_id, kind)
) /*sqlite: WITHOUT ROWID*/;
CREATE INDEX tastemaker_interactions_item ON tastemaker_interactions (item_id);

CREATE TABLE tastemaker_trust (
    truster TEXT COLLATE "C" NOT NULL,
    trustee TEXT COLLATE "C" NOT NULL,
    weight DOUBLE PRECISION NOT NULL,
    position BIGINT NOT NULL,
    PRIMARY KEY (truster, trustee)
) /*sqlite: WITHOUT ROWID*/;
CREATE INDEX tastemaker_trust_trustee ON tastemaker_trust (trustee);

-- What requests lately deleted from ratings, interactions, trust or items (with an empty user_id).
CREATE TABLE tastemaker_removals (
    user_id TEXT COLLATE "C" NOT NULL,
    other_id TEXT COLLATE "C" NOT NULL,
    removed_from TEXT NOT NULL,
    position BIGINT NOT NULL,
    PRIMARY KEY (user_id, other_id, removed_from)
) /*sqlite: WITHOUT ROWID*/;
CREATE INDEX tastemaker_removals_other ON tastemaker_removals (other_id);

-- Deleted users, by the first eight bytes of the SHA-256 of their id.
CREATE TABLE tastemaker_erasures (
    digest BIGINT PRIMARY KEY,
    erased_at BIGINT NOT NULL,
    position BIGINT NOT NULL
);

-- The trainer's lease and the pin. Whatever changes a version locks this row first.
CREATE TABLE tastemaker_trainer (
    fence BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    pinned BIGINT
);
INSERT INTO tastemaker_trainer VALUES (0, 0, NULL);

CREATE TABLE tastemaker_versions (
    version BIGINT PRIMARY KEY,
    state TEXT NOT NULL,
    cause TEXT NOT NULL,
    progress DOUBLE PRECISION NOT NULL,
    requested_at BIGINT NOT NULL,
    finished_at BIGINT,
    -- tastemaker_state.changes when the run read its rows.
    changes BIGINT,
    reason TEXT,
    report TEXT,
    -- Of the saved model. NULL when there is none, or none any more.
    checksum BIGINT
);

CREATE TABLE tastemaker_models (
    version BIGINT NOT NULL,
    chunk BIGINT NOT NULL,
    bytes BYTEA NOT NULL,
    PRIMARY KEY (version, chunk)
);

-- The live error windows and the alarm, which all replicas add to and read.
CREATE TABLE tastemaker_drift (
    monitor BYTEA
);
INSERT INTO tastemaker_drift VALUES (NULL);
