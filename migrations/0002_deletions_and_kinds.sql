-- A removal is now kept for good, with its time, so that no older event undoes it.
ALTER TABLE tastemaker_removals ADD COLUMN removed_at BIGINT NOT NULL DEFAULT 0;
-- For earlier ones, the last commit known to be no later.
UPDATE tastemaker_removals SET removed_at = coalesce(
    (SELECT committed_at FROM tastemaker_log l WHERE l.position = tastemaker_removals.position),
    (SELECT committed_at FROM tastemaker_history h WHERE h.position <= tastemaker_removals.position
     ORDER BY h.position DESC LIMIT 1),
    0
);

-- The kinds of interaction. The built-in ones have a row only once they have been changed.
CREATE TABLE tastemaker_kinds (
    name TEXT COLLATE "C" PRIMARY KEY,
    weight DOUBLE PRECISION NOT NULL,
    -- 0 for false, 1 for true, 2 for auto.
    hides BIGINT NOT NULL
);
-- What stored rows meant was in settings that may not be given again. Until they are, such rows count as views.
INSERT INTO tastemaker_kinds
SELECT DISTINCT kind, 0.3, 0 FROM tastemaker_interactions WHERE kind NOT IN ('view', 'purchase', 'dismiss');

-- Which log entries name a user, by the digest of their id, so that deleting the user reads no others.
-- A segment is a run of positions. It leads the key, so that new rows go in and old rows come out at the index's ends.
CREATE TABLE tastemaker_mentions (
    segment BIGINT NOT NULL,
    digest BIGINT NOT NULL,
    position BIGINT NOT NULL,
    PRIMARY KEY (segment, digest, position)
) /*sqlite: WITHOUT ROWID*/;
-- Earlier entries have no mentions, so they may name nobody.
UPDATE tastemaker_log SET changes = NULL;

-- Only an edge's other id is a user's. An item of the same name may have any number of removals.
DROP INDEX tastemaker_removals_other;
CREATE INDEX tastemaker_removals_trustee ON tastemaker_removals (other_id) WHERE removed_from = 'trust';

-- Every event is kept, so its time joins the key. A key holds no NULL, so an undated event gets a time before all others.
-- A single line is checked as it is read. The constraints catch a sum of lines, which no export could bring back.
/*postgres:*/
UPDATE tastemaker_interactions SET happened_at = -9223372036854775807 WHERE happened_at IS NULL;
ALTER TABLE tastemaker_interactions
    DROP CONSTRAINT tastemaker_interactions_pkey,
    ADD PRIMARY KEY (user_id, item_id, kind, happened_at);
/*:postgres*/
/*sqlite:
ALTER TABLE tastemaker_interactions RENAME TO tastemaker_latest;
CREATE TABLE tastemaker_interactions (
    user_id TEXT NOT NULL,
    item_id TEXT NOT NULL,
    kind TEXT NOT NULL,
    happened_at BIGINT NOT NULL,
    position BIGINT NOT NULL,
    PRIMARY KEY (user_id, item_id, kind, happened_at)
) WITHOUT ROWID;
INSERT INTO tastemaker_interactions
SELECT user_id, item_id, kind, coalesce(happened_at, -9223372036854775807), position FROM tastemaker_latest;
DROP TABLE tastemaker_latest;
CREATE INDEX tastemaker_interactions_item ON tastemaker_interactions (item_id);
:sqlite*/
ALTER TABLE tastemaker_interactions
    ADD COLUMN quantity DOUBLE PRECISION CONSTRAINT quantity_of_an_event_is_within_1e12 CHECK (abs(quantity) <= 1e12);
ALTER TABLE tastemaker_interactions
    ADD COLUMN revenue DOUBLE PRECISION CONSTRAINT value_of_an_event_is_within_1e12 CHECK (abs(revenue) <= 1e12);

-- The length that items' embeddings were last found to have.
ALTER TABLE tastemaker_state ADD COLUMN embedding_length BIGINT;

-- Every attribute that an item has ever had, so that a filter on a misspelt one can be told from one that finds nothing.
CREATE TABLE tastemaker_attributes (
    name TEXT COLLATE "C" PRIMARY KEY
) /*sqlite: WITHOUT ROWID*/;
INSERT INTO tastemaker_attributes
/*postgres:*/ SELECT DISTINCT json_object_keys(CAST(attributes AS json)) FROM tastemaker_items /*:postgres*/
/*sqlite: SELECT DISTINCT key FROM tastemaker_items, json_each(attributes) :sqlite*/;

-- Ids that stand for another user. No user_id here is itself a merged_id.
CREATE TABLE tastemaker_merges (
    merged_id TEXT COLLATE "C" PRIMARY KEY,
    user_id TEXT COLLATE "C" NOT NULL,
    -- What the user's variants are drawn by. It is the same in all of their rows.
    lot BIGINT NOT NULL
) /*sqlite: WITHOUT ROWID*/;
CREATE INDEX tastemaker_merges_user ON tastemaker_merges (user_id);

-- Scenarios and experiments, as JSON.
CREATE TABLE tastemaker_definitions (
    defines TEXT NOT NULL,
    name TEXT COLLATE "C" NOT NULL,
    body TEXT NOT NULL,
    PRIMARY KEY (defines, name)
);

-- Whatever changes impressions, credits, participants or totals locks this row, and not the counter of other writes.
CREATE TABLE tastemaker_outcomes (
    id BIGINT PRIMARY KEY,
    -- Signs the ids of lists.
    signing_key TEXT NOT NULL,
    -- The number of the last batch of impressions.
    batch BIGINT NOT NULL,
    -- The position in the log up to which events have been credited.
    credited BIGINT NOT NULL
);
INSERT INTO tastemaker_outcomes
SELECT 0, /*postgres:*/ concat(gen_random_uuid(), gen_random_uuid()) /*:postgres*/ /*sqlite: hex(randomblob(32)) :sqlite*/, 0, position
FROM tastemaker_state;

-- A further report of the same list gets a row for the items that are new.
CREATE TABLE tastemaker_impressions (
    batch BIGINT NOT NULL,
    line BIGINT NOT NULL,
    user_id TEXT COLLATE "C" NOT NULL,
    list BIGINT NOT NULL,
    shown_at BIGINT NOT NULL,
    -- Empty for a list without one.
    scenario TEXT COLLATE "C" NOT NULL,
    model BIGINT,
    first_page BIGINT NOT NULL,
    -- One id a line, in order.
    items TEXT NOT NULL,
    PRIMARY KEY (batch, line)
) /*sqlite: WITHOUT ROWID*/;
CREATE INDEX tastemaker_impressions_user ON tastemaker_impressions (user_id, list);

-- Events that have been counted, so that none is counted twice. A conversion's occasion is its time. A click has no kind,
-- and its occasion is its list.
CREATE TABLE tastemaker_credits (
    user_id TEXT COLLATE "C" NOT NULL,
    item_id TEXT COLLATE "C" NOT NULL,
    kind TEXT COLLATE "C" NOT NULL,
    occasion BIGINT NOT NULL,
    scenario TEXT COLLATE "C" NOT NULL,
    shown_at BIGINT NOT NULL,
    conversions BIGINT NOT NULL,
    revenue DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (user_id, item_id, kind, occasion)
) /*sqlite: WITHOUT ROWID*/;
CREATE INDEX tastemaker_credits_age ON tastemaker_credits (shown_at);

-- Kept for good. A day is counted from 1970, in UTC.
CREATE TABLE tastemaker_totals (
    scenario TEXT COLLATE "C" NOT NULL,
    day BIGINT NOT NULL,
    impressions BIGINT NOT NULL,
    clicks BIGINT NOT NULL,
    conversions BIGINT NOT NULL,
    revenue DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (scenario, day)
) /*sqlite: WITHOUT ROWID*/;

-- How often each item has been shown, until its trial is over.
CREATE TABLE tastemaker_trials (
    item_id TEXT COLLATE "C" PRIMARY KEY,
    showings BIGINT NOT NULL
) /*sqlite: WITHOUT ROWID*/;

-- Each user's first impression in a running experiment.
CREATE TABLE tastemaker_participants (
    run BIGINT NOT NULL,
    user_id TEXT COLLATE "C" NOT NULL,
    variant BIGINT NOT NULL,
    first_at BIGINT NOT NULL,
    PRIMARY KEY (run, user_id)
) /*sqlite: WITHOUT ROWID*/;
CREATE INDEX tastemaker_participants_user ON tastemaker_participants (user_id);

-- When a server last said that it is running. Beside one, a large import is queued here and merged part by part.
ALTER TABLE tastemaker_drift ADD COLUMN served_at BIGINT NOT NULL DEFAULT 0;
CREATE TABLE tastemaker_parts (
    queued_at BIGINT NOT NULL,
    part BIGINT NOT NULL,
    -- Gzipped JSON.
    body BYTEA NOT NULL,
    PRIMARY KEY (queued_at, part)
);

-- A table without a key cannot be updated once a publication covers it. SQLite has no publications.
/*postgres:*/
ALTER TABLE tastemaker_state ADD COLUMN id BIGINT PRIMARY KEY DEFAULT 0;
ALTER TABLE tastemaker_trainer ADD COLUMN id BIGINT PRIMARY KEY DEFAULT 0;
ALTER TABLE tastemaker_drift ADD COLUMN id BIGINT PRIMARY KEY DEFAULT 0;
/*:postgres*/
