-- A removal is now kept for good, with its time, so that no older event undoes it.
ALTER TABLE tastemaker_removals ADD COLUMN removed_at BIGINT NOT NULL DEFAULT 0;
-- For earlier ones, the last commit known to be no later.
UPDATE tastemaker_removals SET removed_at = coalesce(
    (SELECT committed_at FROM tastemaker_log l WHERE l.position = tastemaker_removals.position),
    (SELECT committed_at FROM tastemaker_history h WHERE h.position <= tastemaker_removals.position
     ORDER BY h.position DESC LIMIT 1),
    0
);
