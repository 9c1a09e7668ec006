-- A collected event waits at most this long, even if the person is never quiet for as long as its `hold`.
ALTER TABLE events ADD COLUMN longest_hold interval;
UPDATE events SET longest_hold = 5 * hold WHERE hold IS NOT NULL AND (state = 'open' OR state = 'dead');
