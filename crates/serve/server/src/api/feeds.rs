//! The `Feeds` service.

use tonic::Request;
use unskew_base::{Result, micros};
use unskew_feeds::{Follow, PageRequest, Post, PostKey, Settings, SettingsPatch, Side};
use unskew_proto::v1;

use super::{Answer, Handler, answer, convert};

#[tonic::async_trait]
impl v1::feeds_server::Feeds for Handler {
    async fn follow(&self, request: Request<v1::FollowRequest>) -> Answer<v1::FollowResponse> {
        let v1::FollowRequest { namespace, follows } = request.into_inner();
        answer(async {
            self.0.feeds.follow(&namespace, follows.into_iter().map(follow).collect()).await?;
            Ok(v1::FollowResponse {})
        })
        .await
    }

    async fn unfollow(&self, request: Request<v1::UnfollowRequest>) -> Answer<v1::UnfollowResponse> {
        let v1::UnfollowRequest { namespace, follows } = request.into_inner();
        answer(async {
            self.0.feeds.unfollow(&namespace, follows.into_iter().map(follow).collect()).await?;
            Ok(v1::UnfollowResponse {})
        })
        .await
    }

    async fn followers(&self, request: Request<v1::ListFollowsRequest>) -> Answer<v1::ListFollowsResponse> {
        answer(list(self, request.into_inner(), Side::Followers)).await
    }

    async fn following(&self, request: Request<v1::ListFollowsRequest>) -> Answer<v1::ListFollowsResponse> {
        answer(list(self, request.into_inner(), Side::Following)).await
    }

    async fn export_follows(
        &self,
        request: Request<v1::ExportFollowsRequest>,
    ) -> Answer<v1::ExportFollowsResponse> {
        let v1::ExportFollowsRequest { namespace, page_token } = request.into_inner();
        answer(async {
            let (follows, next_page_token) = self.0.feeds.export_follows(&namespace, &page_token).await?;
            let message = |Follow { follower, followee }| v1::FeedFollow { follower, followee };
            Ok(v1::ExportFollowsResponse {
                follows: follows.into_iter().map(message).collect(),
                next_page_token,
            })
        })
        .await
    }

    async fn counts(&self, request: Request<v1::FollowCountsRequest>) -> Answer<v1::FollowCountsResponse> {
        let v1::FollowCountsRequest { namespace, user } = request.into_inner();
        answer(async {
            let counts = self.0.feeds.counts(&namespace, &user).await?;
            Ok(v1::FollowCountsResponse { followers: counts.followers, following: counts.following })
        })
        .await
    }

    async fn post(&self, request: Request<v1::PostRequest>) -> Answer<v1::PostResponse> {
        let v1::PostRequest { namespace, author, id, time, items } = request.into_inner();
        answer(async {
            let key = PostKey { time: convert::time("time", time)?, author, id };
            self.0.feeds.post(&namespace, Post { key, items }).await?;
            Ok(v1::PostResponse {})
        })
        .await
    }

    async fn delete_post(&self, request: Request<v1::DeletePostRequest>) -> Answer<v1::DeletePostResponse> {
        let v1::DeletePostRequest { namespace, author, id, time } = request.into_inner();
        answer(async {
            let key = PostKey { time: convert::time("time", time)?, author, id };
            self.0.feeds.delete_post(&namespace, key).await?;
            Ok(v1::DeletePostResponse {})
        })
        .await
    }

    async fn posts(&self, request: Request<v1::PostsRequest>) -> Answer<v1::PostsResponse> {
        let v1::PostsRequest { namespace, author, page_size, page_token, after } = request.into_inner();
        answer(async {
            let request = page_request(after, page_size, page_token)?;
            let page = self.0.feeds.posts(&namespace, &author, request).await?;
            Ok(v1::PostsResponse { posts: post_messages(page.posts), next_page_token: page.next_page_token })
        })
        .await
    }

    async fn timeline(&self, request: Request<v1::TimelineRequest>) -> Answer<v1::TimelineResponse> {
        let v1::TimelineRequest {
            namespace,
            user,
            page_size,
            page_token,
            after,
            profiles_from,
            refresh_token,
        } = request.into_inner();
        answer(async {
            let request =
                PageRequest { profiles_from, refresh_token, ..page_request(after, page_size, page_token)? };
            let page = self.0.feeds.timeline(&namespace, &user, request).await?;
            Ok(v1::TimelineResponse {
                posts: post_messages(page.posts),
                next_page_token: page.next_page_token,
                profiles: page.profiles,
                refresh_token: page.refresh_token,
                gap: page.gap,
            })
        })
        .await
    }

    async fn status(&self, request: Request<v1::FeedStatusRequest>) -> Answer<v1::FeedStatusResponse> {
        let v1::FeedStatusRequest { namespace } = request.into_inner();
        answer(async {
            let status = self.0.feeds.status(&namespace).await?;
            Ok(v1::FeedStatusResponse {
                backlog: status.backlog,
                backlog_age: convert::duration(micros(status.backlog_age)),
                deliveries_written: status.deliveries_written,
                deliveries_skipped: status.deliveries_skipped,
            })
        })
        .await
    }
}

async fn list(
    handler: &Handler,
    request: v1::ListFollowsRequest,
    side: Side,
) -> Result<v1::ListFollowsResponse> {
    let v1::ListFollowsRequest { namespace, user, page_size, page_token } = request;
    let page = handler.0.feeds.accounts(&namespace, &user, side, page_size as usize, &page_token).await?;
    Ok(v1::ListFollowsResponse {
        users: page.users,
        next_page_token: page.next_page_token,
        count: page.count,
    })
}

fn follow(v1::FeedFollow { follower, followee }: v1::FeedFollow) -> Follow {
    Follow { follower, followee }
}

fn page_request(after: Option<v1::FeedPostKey>, page_size: u32, page_token: String) -> Result<PageRequest> {
    let key = |v1::FeedPostKey { author, id, time }| {
        convert::time("after.time", time).map(|time| PostKey { time, author, id })
    };
    let after = after.map(key).transpose()?;
    Ok(PageRequest { after, page_size: page_size as usize, page_token, ..PageRequest::default() })
}

fn post_messages(posts: Vec<Post>) -> Vec<v1::FeedPost> {
    let message = |Post { key: PostKey { time, author, id }, items }| v1::FeedPost {
        author,
        id,
        time: convert::timestamp(time),
        items,
    };
    posts.into_iter().map(message).collect()
}

pub(super) fn patch(settings: v1::FeedsSettings) -> Result<SettingsPatch> {
    Ok(SettingsPatch {
        lossy_after_follows: settings.lossy_after_follows,
        timeline_length: settings.timeline_length,
        merge_after_followers: settings.merge_after_followers,
        backfill_posts: settings.backfill_posts,
        profiles: settings.profiles,
        max_future_skew: convert::micros("feeds.maxFutureSkew", settings.max_future_skew)?,
    })
}

pub(super) fn settings_message(settings: &Settings) -> v1::FeedsSettings {
    v1::FeedsSettings {
        lossy_after_follows: Some(settings.lossy_after_follows),
        timeline_length: Some(settings.timeline_length),
        merge_after_followers: Some(settings.merge_after_followers),
        backfill_posts: Some(settings.backfill_posts),
        profiles: Some(settings.profiles.clone()),
        max_future_skew: convert::duration(settings.max_future_skew),
    }
}
