-- Holds code and what was shown for approval, whole, as JSON.
ALTER TABLE entries ADD COLUMN details TEXT;
