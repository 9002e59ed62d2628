 BEGIN
    ${settings};
    IF (${digest}) <> ${expected:L} THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = ${name:L} || ' has changed since this script was written',
            DETAIL = 'The script would undo a change to its query, its indexes, its grants, or what depends on it.',
            HINT = 'Run freshet advise again, or pass -v overwrite=1 to go ahead.';
    END IF;
END
