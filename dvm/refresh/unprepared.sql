-- Stream tables that must be handed to a new owner, or compiled although no refresh is scheduled.
-- One for which that has failed waits for its next refresh.
SELECT d.* FROM freshet.definitions d, freshet.state(d) s
WHERE CASE WHEN (s.g).error_code IS NOT NULL THEN false
           WHEN freshet.can_hand_over(d, quote_ident(current_user)::regrole)
                OR (s.p).owner IS NULL AND (d.suspended OR d.schedule = 'manual' AND d.refresh_mode <> 'immediate')
           THEN freshet.breakage(d) IS NULL END
