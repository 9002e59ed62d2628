 BEGIN
    IF NOT freshet.when_unlocked('{}', ARRAY[
        ${locks}], '1 minute') THEN
        RAISE lock_not_available USING MESSAGE = 'other transactions keep using ' || ${name:L},
            HINT = 'Run this script again to carry on.';
    END IF;
END
