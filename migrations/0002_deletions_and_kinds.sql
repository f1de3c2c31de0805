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
