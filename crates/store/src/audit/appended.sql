-- Lets the writer add rows and move the head in one statement. It is the connection's own, and no part of the file.
CREATE TEMP VIEW appended AS SELECT *, NULL AS expected, NULL AS mark FROM main.entries;

CREATE TEMP TRIGGER append INSTEAD OF INSERT ON appended BEGIN
    INSERT INTO entries VALUES (
        new.id, new.kind, new.intent_id, new.parent_id, new.time, new.project, new.agent, new.end_user,
        new.conversation, new.server, new.tool, new.arguments, new.result, new.error, new.decision, new.duration_ms,
        new.previous, new.hash, new.details
    );
    -- The last row has the new mark. Any but the expected one leaves a null, which the table refuses.
    INSERT INTO head (one, mark) SELECT 1, new.mark WHERE new.mark IS NOT NULL
    ON CONFLICT (one) DO UPDATE SET mark = CASE mark WHEN new.expected THEN new.mark END;
END;
