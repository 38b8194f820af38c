"""The promised query, written apart from Fanline's own SQL."""

STARTER = """
SELECT p.id FROM posts p
JOIN follows f ON f.followee_id = p.author_id AND f.follower_id = $1
JOIN users u ON u.id = p.author_id
WHERE p.deleted_at IS NULL AND NOT p.is_private
  AND p.created_at <= now() AND u.suspended_at IS NULL
  AND NOT EXISTS (SELECT FROM blocks b
                  WHERE (b.blocker_id, b.blocked_id) IN (($1, p.author_id), (p.author_id, $1)))
  AND NOT EXISTS (SELECT FROM mutes m WHERE m.muter_id = $1 AND m.muted_id = p.author_id
                  AND (m.expires_at IS NULL OR m.expires_at > now()))
ORDER BY p.created_at DESC, p.id DESC"""
