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
